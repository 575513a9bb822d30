"""Just enough of a self-hosted Weights & Biases server for the real client to log to."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WandbServer(ThreadingHTTPServer):
    """It holds one run."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.history, self.summary, self.run = {}, "{}", None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def steps(self):
        return [json.loads(self.history[n])["timesteps_total"] for n in sorted(self.history)]

    def stop(self):
        self.shutdown()
        self.server_close()

    def stream(self, files):
        if chunk := files.get("wandb-history.jsonl"):
            self.history |= dict(enumerate(chunk["content"], chunk["offset"]))
        if chunk := files.get("wandb-summary.json"):
            self.summary = chunk["content"][-1]
        return {}

    def graphql(self, query, variables):
        project = {"id": "p", "name": "p", "entity": {"id": "e", "name": "e"}}
        if "upsertBucket" in query:
            self.run = {"id": "r", "name": variables["name"], "config": "{}", "project": project}
            return {"upsertBucket": {"bucket": self.run, "inserted": True}}
        if "RunResumeStatus" in query:
            tail = json.dumps([self.history[n] for n in sorted(self.history)[-1:]])
            counts = {
                "historyLineCount": len(self.history),
                "eventsLineCount": 0,
                "logLineCount": 0,
            }
            state = {"summaryMetrics": self.summary, "historyTail": tail, "eventsTail": "[]"}
            bucket = self.run and self.run | counts | state | {"wandbConfig": '{"t": 1}'}
            return {"model": project | {"bucket": bucket}}
        if "createRunFiles" in query:
            return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": []}}
        return {"viewer": {"id": "u", "entity": "e", "username": "u"}} if "viewer" in query else {}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] else body)
        if self.path.endswith("file_stream"):
            reply = self.server.stream(request.get("files", {}))
        else:
            reply = {"data": self.server.graphql(request["query"], request.get("variables"))}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *arguments):
        pass
