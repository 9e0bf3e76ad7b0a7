// Stands in for the company in the last step of docs/guides/gateway.md, and prints the variables that a reader sets.
//
// It is an identity provider that writes roles as Keycloak does, and a CRM that is its own authorization server. The
// CRM's login page asks nothing, and logs in to Ann's account. The argument is the gateway's public URL.
import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const [publicUrl] = process.argv.slice(2);
const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const crmToken = randomUUID();

const server = createServer(async (request, response) => {
  const url = new URL(request.url, base);
  const { status = 200, headers, json } = route(url, request, await text(request));
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(json));
});
await once(server.listen(0, "127.0.0.1"), "listening");
const base = `http://127.0.0.1:${server.address().port}`;

function route(url, request, body) {
  switch (`${request.method} ${url.pathname}`) {
    case "GET /idp/.well-known/openid-configuration":
      return { json: { issuer: `${base}/idp`, jwks_uri: `${base}/idp/keys` } };
    case "GET /idp/keys":
      return { json: { keys: [publicKey.export({ format: "jwk" })] } };
    case "GET /resource":
      return { json: { resource: `${base}/mcp`, authorization_servers: [base] } };
    case "GET /.well-known/oauth-authorization-server":
      return {
        json: {
          issuer: base,
          authorization_endpoint: `${base}/authorize`,
          token_endpoint: `${base}/token`,
          registration_endpoint: `${base}/register`,
          response_types_supported: ["code"],
          code_challenge_methods_supported: ["S256"],
        },
      };
    case "POST /register":
      return { json: { client_id: "gateway", redirect_uris: JSON.parse(body).redirect_uris } };
    case "GET /authorize": {
      const location = `${url.searchParams.get("redirect_uri")}?code=ann&state=${url.searchParams.get("state")}`;
      return { status: 302, headers: { location } };
    }
    case "POST /token":
      return { json: { access_token: crmToken, token_type: "Bearer" } };
    case "POST /mcp":
      if (request.headers.authorization !== `Bearer ${crmToken}`) {
        return { status: 401, headers: { "www-authenticate": `Bearer resource_metadata="${base}/resource"` } };
      }
      return crm(JSON.parse(body));
    default:
      return { status: url.pathname === "/mcp" ? 405 : 404 };
  }
}

function crm({ id, method }) {
  if (id === undefined) {
    return { status: 202 };
  }
  const serverInfo = { name: "crm", version: "1" };
  const result = {
    initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo },
    "tools/list": { tools: [{ name: "whoami", description: "Names the account.", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: "ann@corp.example" }] },
  }[method];
  const outcome = result ? { result } : { error: { code: -32601, message: "unknown method" } };
  return { json: { jsonrpc: "2.0", id, ...outcome } };
}

function token(sub, roles) {
  const exp = Math.floor(Date.now() / 1000) + 3600;
  const claims = { iss: `${base}/idp`, aud: `${publicUrl}/mcp`, sub, exp, realm_access: { roles } };
  const encode = (part) => Buffer.from(JSON.stringify(part)).toString("base64url");
  const signed = `${encode({ alg: "RS256" })}.${encode(claims)}`;
  return `${signed}.${sign("sha256", Buffer.from(signed), privateKey).toString("base64url")}`;
}

console.log(`export ISSUER=${base}/idp CRM_URL=${base}/mcp ANN_JWT=${token("ann", ["staff", "editor"])}`);
