"""What a company has around its gateway: an identity provider, a CRM with accounts of its own, and a proxy.

| Path | What is there |
|---|---|
| `/idp` | The identity provider, which is found only through RFC 8414 and writes roles as Keycloak does |
| `/crm-auth` | The CRM's authorization server |
| `/crm/mcp` | The CRM, on the official SDK |
| `/ai` | The gateway, behind a proxy that takes this prefix off |

The login pages ask nothing. The cookie `user` stands for the person at the browser.
"""

import base64
import hashlib
import time
import uuid
from collections import defaultdict
from urllib.parse import urlencode

import httpx2
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import RedirectResponse, StreamingResponse
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from starlette.background import BackgroundTask

ROLES = {"ann": ["staff"], "mike": ["staff", "manager"]}
KEY = rsa.generate_private_key(65537, 2048)
# The latest access token of each person, by the path of its issuer.
issued: dict[str, dict[str, str]] = defaultdict(dict)


def add_authorization_server(app: FastAPI, base: str, path: str) -> None:
    issuer = base + path
    codes: dict[str, dict[str, str]] = {}

    @app.get(f"/.well-known/oauth-authorization-server{path}")
    def metadata() -> dict:
        return {
            "issuer": issuer,
            "authorization_endpoint": f"{issuer}/authorize",
            "token_endpoint": f"{issuer}/token",
            "registration_endpoint": f"{issuer}/register",
            "jwks_uri": f"{issuer}/keys",
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none"],
        }

    @app.get(f"{path}/keys")
    def keys() -> dict:
        return {"keys": [{**jwt.get_algorithm_by_name("RS256").to_jwk(KEY.public_key(), as_dict=True), "kid": "k"}]}

    @app.post(f"{path}/register", status_code=201)
    def register(client: dict) -> dict:
        return {**client, "client_id": str(uuid.uuid4()), "token_endpoint_auth_method": "none"}

    @app.get(f"{path}/authorize")
    def authorize(request: Request) -> RedirectResponse:
        asked = request.query_params
        code = str(uuid.uuid4())
        codes[code] = {**asked, "user": request.cookies["user"]}
        return RedirectResponse(f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}")

    @app.post(f"{path}/token")
    async def token(request: Request) -> dict:
        form = await request.form()
        asked = codes.pop(str(form["code"]))
        digest = hashlib.sha256(str(form["code_verifier"]).encode()).digest()
        if base64.urlsafe_b64encode(digest).decode().rstrip("=") != asked["code_challenge"]:
            raise HTTPException(400, "wrong verifier")
        if any(form[name] != asked[name] for name in ["client_id", "redirect_uri", "resource"]):
            raise HTTPException(400, "not what was authorized")

        # The token has only the scopes that the client has asked for.
        claims = {
            "iss": issuer,
            "aud": asked["resource"],
            "sub": asked["user"],
            "exp": int(time.time()) + 3600,
            "scope": asked.get("scope", ""),
            "realm_access": {"roles": ROLES[asked["user"]]},
        }
        issued[path][asked["user"]] = jwt.encode(claims, KEY, "RS256", headers={"kid": "k"})
        return {"access_token": issued[path][asked["user"]], "token_type": "Bearer", "expires_in": 3600}


def make_crm(base: str) -> MCPServer:
    resource = f"{base}/crm/mcp"

    class Verifier:
        async def verify_token(self, token: str) -> AccessToken | None:
            try:
                claims = jwt.decode(token, KEY.public_key(), ["RS256"], audience=resource, issuer=f"{base}/crm-auth")
            except jwt.InvalidTokenError:
                return None
            return AccessToken(token=token, client_id=claims["sub"], scopes=[], resource=resource)

    settings = AuthSettings(issuer_url=f"{base}/crm-auth", resource_server_url=resource, validate_token_resource=True)
    crm = MCPServer("crm", token_verifier=Verifier(), auth=settings, log_level="WARNING")
    customers: dict[str, list[str]] = defaultdict(list)

    def own_customers() -> list[str]:
        return customers[get_access_token().client_id]

    @crm.tool()
    def add(name: str) -> str:
        own_customers().append(name)
        return ", ".join(own_customers())

    @crm.tool()
    def delete(name: str) -> str:
        own_customers().remove(name)
        return f"deleted {name} from the account of {get_access_token().client_id}"

    return crm


def add_proxy(app: FastAPI, prefix: str, target: str) -> None:
    client = httpx2.AsyncClient(timeout=None)

    @app.api_route(prefix + "/{path:path}", methods=["GET", "POST", "DELETE"])
    async def proxy(path: str, request: Request) -> Response:
        url = f"{target}/{path}?{request.url.query}"
        passed = client.build_request(request.method, url, headers=request.headers.raw, content=await request.body())
        response = await client.send(passed, stream=True)
        closing = BackgroundTask(response.aclose)
        return StreamingResponse(response.aiter_raw(), response.status_code, response.headers, background=closing)


def make_app(base: str, gateway: str) -> FastAPI:
    """Returns all of it, for the URL `base`, with the proxy passing on to the URL `gateway`."""
    crm = make_crm(base)
    crm_app = crm.streamable_http_app(streamable_http_path="/crm/mcp")
    app = FastAPI(lifespan=lambda _: crm.session_manager.run())
    add_authorization_server(app, base, "/idp")
    add_authorization_server(app, base, "/crm-auth")
    add_proxy(app, "/ai", gateway)
    app.mount("/", crm_app)
    return app
