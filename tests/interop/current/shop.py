"""A FastAPI service on a free port of loopback."""

import socket
from typing import Annotated, Literal

import uvicorn
from fastapi import Depends, FastAPI, Form, Header, HTTPException, Query, UploadFile
from fastapi.security import APIKeyHeader
from pydantic import BaseModel


class Item(BaseModel):
    name: str
    price: float | None = None
    parts: list["Item"] = []

    def pieces(self) -> int:
        return 1 + sum(part.pieces() for part in self.parts)


def check(key: Annotated[str, Depends(APIKeyHeader(name="X-Key"))]) -> None:
    if key != "let-me-in":
        raise HTTPException(403)


app = FastAPI(dependencies=[Depends(check)], generate_unique_id_function=lambda route: route.name)
items: dict[str, Item] = {}


@app.put("/items/{key}")
def put_item(key: str, item: Item) -> dict[str, int]:
    items[key] = item
    return {"pieces": item.pieces()}


@app.get("/items/{key}")
def get_item(key: str) -> Item:
    if key not in items:
        raise HTTPException(404, "no such item")
    return items[key]


@app.delete("/items/{key}", status_code=204)
def delete_item(key: str) -> None:
    del items[key]


@app.get("/search")
def search(
    word: Annotated[list[str], Query()],
    order: Literal["newest", "cheapest"] = "cheapest",
    x_team: Annotated[str | None, Header()] = None,
) -> dict[str, object]:
    return {"word": word, "order": order, "team": x_team}


@app.post("/newsletter")
def sign_up(email: Annotated[str, Form()]) -> str:
    return email


@app.post("/photos")
def upload(photo: UploadFile) -> str | None:
    return photo.filename


listener = socket.create_server(("127.0.0.1", 0))
print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
