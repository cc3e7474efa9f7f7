"""How the page is served. What it does in a browser is in test_page_live.py."""

TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def test_the_files_are_served_as_they_are_and_without_the_key(serve, source):
    files = [path for path in (source / "src/cli/serve/page").iterdir() if path.name != "meson.build"]
    assert {path.suffix for path in files} == set(TYPES)
    with serve(env={"MESH_API_KEY": "sesame"}) as server:
        for path in files:
            response = server.call(path="/" if path.name == "index.html" else f"/page/{path.name}")
            assert response.data == path.read_bytes()
            assert response.headers["Content-Type"] == f"{TYPES[path.suffix]}; charset=utf-8"
            policy = dict(
                rule.split(" ", 1) for rule in response.headers["Content-Security-Policy"].split("; ")
            )
            assert policy["default-src"] == "'none'" and set(policy.values()) == {
                "'none'",
                "'self'",
                "'script'",
            }
        for path in ["/score", "/v1/chat/completions", "/page/other.js"]:
            server.refuses({}, path, status=401)


def test_nothing_else_is_served(server):
    for path in ["/page/", "/page/meson.build", "/page/../page/main.js", "//"]:
        server.refuses(None, path, status=404)
    server.refuses({}, "/", status=405)
    assert server.call(path="/", method="HEAD").data == b""
    server.refuses(None, "/", status=403, headers={"Host": "other.example"})
