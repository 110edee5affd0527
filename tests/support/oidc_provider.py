"""oidc-provider-mock, an OpenID provider, on loopback."""

import time
from contextlib import contextmanager
from operator import attrgetter
from threading import Thread
from types import SimpleNamespace

import flask
import httpx
import oidc_provider_mock
import pytest
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from oidc_provider_mock._app import OpenIDCode
from werkzeug.serving import make_server


@contextmanager
def provider_on_loopback(people):
    """`people` has the claims of each subject. It yields its `url`, a client `http`, and its code `exchanges`."""
    app, exchanges = oidc_provider_mock.app(require_nonce=True), []

    @app.before_request
    def note_exchange():
        if "code" in flask.request.form:
            exchanges.append(dict(flask.request.form))

    server = make_server("127.0.0.1", 0, app, threaded=True)
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    try:
        with pytest.MonkeyPatch.context() as patch, httpx.Client(base_url=url, trust_env=False) as http:
            _adapt_to_authlib(patch)
            for subject, claims in people.items():
                http.put(f"/users/{subject}", json=claims)
            yield SimpleNamespace(url=url, http=http, exchanges=exchanges)
    finally:
        server.shutdown()


def _adapt_to_authlib(patch):
    """Version 0.3.4 uses names that Authlib 1.10 has replaced. They are all on the provider's side."""

    def claims(self, client):
        config = self.get_jwt_config(None)
        return {"iss": config["iss"], "aud": [client.get_client_id()], "exp": int(time.time()) + config["exp"]}

    for name in ("redirect_uri", "data"):
        patch.setattr(FlaskOAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
    patch.setattr(OpenIDCode, "get_client_claims", claims)
    patch.setattr(OpenIDCode, "resolve_client_private_key", lambda self, client: self.get_jwt_config(None)["key"])
