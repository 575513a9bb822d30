"""The benchmark's results as text."""

HEADER = f"{'':68}{'batch':>6}{'ratio':>7}{'steps/s':>10}  (quartiles over the turns in brackets)"


def with_ceiling(ours, runner):
    """A preset's share of its tighter ceiling: the bare update, or all its runners' parts."""
    together = 1 / (1 / runner["emulator"]["median"] + 1 / runner["inference"]["median"])
    playing = together * max(1, ours["runners"])
    if ours["bare_update_steps_per_s"]["median"] <= playing:
        return ours | {"ceiling": "update", "share_of_ceiling": ours["share_of_update"]["median"]}
    share = ours["steps_per_s"]["median"] / playing
    return ours | {"ceiling": "emulators and inference", "share_of_ceiling": share}


def table(results):
    lines = [HEADER]
    if "race" in results:
        lines += _race_lines(results)
    if "start_up_s" in results:
        lines += _lines_of_parts(results)
    if "small" in results:
        lines += _small_lines(results["small"])
    return "\n".join(lines)


def _small_lines(small):
    lines = []
    for rival, against in small["rivals"].items():
        for row in against["layouts"]:
            remark = f"the best; ours is {_figure(against['times'], '.2f')} × this" * row["best"]
            lines.append(_layout_line(f"small {rival}", row, remark))
    other, share = small["other_layout"], _figure(small["share_of_ceiling"], ".0%")
    return [
        *lines,
        _layout_line("su_atari_small", small["ours"], f"`auto`; {share} of its ceiling"),
        _layout_line("su_atari_small", other, f"`auto` is {_figure(other['times'], '.2f')} × this"),
        _line("  bare update", small["bare_update_steps_per_s"]),
        _line("  bare runner", small["bare_runner_steps_per_s"]),
    ]


def _race_lines(results):
    stock = results["race"]["stock"]
    lines = [_layout_line("stock DQN", row, "the best" * row["best"]) for row in stock]
    for name, row in results["race"]["ours"].items():
        remark = f"{_figure(row['times_stock_dqn'], '.2f')} × the best stock DQN, "
        remark += f"{row['share_of_ceiling']:.0%} of its tightest ceiling ({row['ceiling']})"
        lines.append(_line(f"{name}, runners: {row['runners']}", row["steps_per_s"], row, remark))
        bare = row["bare_update_steps_per_s"]
        updates = bare["median"] * row["samples_per_step"] / row["batch"]
        remark = f"the preset reaches {_figure(row['share_of_update'], '.0%')}"
        lines.append(_line(f"  bare update, {updates:,.1f} a second", bare, row, remark))
    return lines


def _lines_of_parts(results):
    runner, growth, many = results["runner"], results["growth"], results["many_runners"]
    share = f"{_figure(runner['share'], '.0%')} of those two together"
    ratio = f"{_figure(growth['ratio'], '.0%')} of the line above"
    return [
        _line("bare emulator, one core", runner["emulator"]),
        _line(f"bare inference in {runner['precision']}, one core", runner["inference"]),
        _line("bare runner, one core", runner["runner"], remark=share),
        _line("learner alone, 100,000 steps in replay", growth["small"]),
        _line("learner alone, 1,000,000 steps in replay", growth["full"], remark=ratio),
        f"64 runners' fragments take {many['share']:.1%} of a round: "
        + ", ".join(f"{part} {many[part]:.3f} s" for part in ("replay", "posterior", "update")),
        f"The command reports its first steps after {_figure(results['start_up_s'], '.1f')} s",
    ]


def _layout_line(name, row, remark):
    layout = "runners: {runners}, envs each: {envs}, threads: {threads}".format(**row)
    return _line(f"{name}, {layout}", row["steps_per_s"], row, remark)


def _line(name, rate, trained=None, remark=""):
    training = f"{trained['batch']:>6}{trained['samples_per_step']:>7.1f}" if trained else ""
    return f"{name:68}{training:13}{rate['median']:>10,.1f}  {remark}".rstrip()


def _figure(spread, form):
    low, high = spread["quartiles"]
    return f"{spread['median']:{form}} ({low:{form}} to {high:{form}})"
