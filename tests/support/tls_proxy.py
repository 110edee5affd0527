"""A proxy on loopback that ends TLS, and passes requests on as a load balancer would."""

import ssl
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import trustme


@contextmanager
def tls_proxy(port, *, forwards_scheme=True):
    """Yields its URL, and an SSL context that trusts it."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = dict(self.headers) | {"X-Forwarded-For": self.client_address[0]}
            with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as server:
                server.request(
                    self.command, self.path, body, headers | ({"X-Forwarded-Proto": "https"} if forwards_scheme else {})
                )
                answer = server.getresponse()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read())

        do_GET = do_POST = relay

    authority, ours, theirs = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.issue_cert("127.0.0.1").configure_cert(ours)
    authority.configure_trust(theirs)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.socket = ours.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{proxy.server_port}", theirs
        finally:
            proxy.shutdown()
