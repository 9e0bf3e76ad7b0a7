"""Prints a key set, and a token in each algorithm that one of its keys has signed."""

import json
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

shared = rsa.generate_private_key(65537, 2048)
keys = {family + bits: shared for family in ("RS", "PS") for bits in ("256", "384", "512")}
keys["ES256"] = ec.generate_private_key(ec.SECP256R1())
keys["ES384"] = ec.generate_private_key(ec.SECP384R1())
keys["EdDSA"] = ed25519.Ed25519PrivateKey.generate()

made = {"keys": [], "tokens": {}}
for name, key in keys.items():
    public = jwt.get_algorithm_by_name(name).to_jwk(key.public_key(), as_dict=True)
    claims = {"iss": "https://id.example", "aud": "us", "sub": name, "exp": int(time.time()) + 3600}
    made["keys"].append({**public, "kid": name})
    made["tokens"][name] = jwt.encode(claims, key, name, headers={"kid": name})
print(json.dumps(made))
