"""A saved agent: acting, scoring, video and ONNX."""
