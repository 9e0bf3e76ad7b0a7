"""Checks JSON against the request types of the official SDKs.

The SDKs of OpenAI and Anthropic declare theirs as `TypedDict`s, and check nothing at run time. Pydantic would pass
unknown members, and would not look inside an `Iterable`. So those types are walked here, and no unknown member passes.
"""

import collections.abc
import functools
import types
import typing

import anthropic.types.message_create_params as messages
import openai.types.chat.completion_create_params as chat
import openai.types.responses.response_create_params as responses
import pydantic
import typing_extensions
from mistralai.client.models import ChatCompletionRequest, ChatCompletionStreamRequest

WRAPPERS = (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated)
LISTS = (list, collections.abc.Iterable, collections.abc.Sequence)


class Misfit(Exception):
    """A request does not fit its type."""


@functools.cache
def members_of(typed_dict):
    return typing_extensions.get_type_hints(typed_dict, include_extras=True)


def check(value, kind, path):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, typing_extensions.TypeAliasType):
        check(value, kind.__value__, path)
    elif origin in WRAPPERS:
        check(value, arguments[0], path)
    elif origin in (typing.Union, types.UnionType):
        check_union(value, arguments, path)
    elif typing_extensions.is_typeddict(kind):
        check_members(value, members_of(kind), path)
    elif origin in (typing.Literal, typing_extensions.Literal):
        expect(any(value == it and type(value) is type(it) for it in arguments), path, f"one of {arguments}", value)
    elif origin in LISTS or getattr(origin, "__name__", "") == "SequenceNotStr":
        expect(isinstance(value, list), path, "a list", value)
        for index, item in enumerate(value):
            check(item, arguments[0], f"{path}[{index}]")
    elif origin in (dict, collections.abc.Mapping):
        expect(isinstance(value, dict), path, "an object", value)
        for name, member in value.items():
            check(member, arguments[1], f"{path}.{name}")
    elif kind not in (object, typing.Any):
        expect(type(value) is kind or (kind is float and type(value) is int), path, str(kind), value)


def expect(holds, path, wanted, value):
    if not holds:
        raise Misfit(f"{path}: expected {wanted}, and found {str(value)[:200]}")


def check_union(value, alternatives, path):
    misfits = []
    for alternative in alternatives:
        try:
            return check(value, alternative, path)
        except Misfit as misfit:
            misfits.append(misfit)
    # The alternative that fails deepest inside the value is the one that was meant.
    raise max(misfits, key=lambda misfit: len(str(misfit).partition(":")[0]))


def check_members(value, members, path):
    expect(isinstance(value, dict), path, "an object", value)
    for name, kind in members.items():
        is_required = typing.get_origin(kind) is typing_extensions.Required
        expect(name in value or not is_required, path, f"the member {name}", list(value))
    for name, member in value.items():
        expect(name in members, path, f"no member {name}", list(value))
        check(member, members[name], f"{path}.{name}")


def check_survives(sent, kept, path):
    """Checks that Mistral's models have kept all that was sent. They drop what they do not know."""
    if isinstance(sent, dict):
        expect(isinstance(kept, dict) and not kept.get("is_unknown"), path, "a known type", sent)
        for name, member in sent.items():
            expect(name in kept, path, f"no member {name}", list(sent))
            check_survives(member, kept[name], f"{path}.{name}")
    elif isinstance(sent, list):
        for index, (item, kept_item) in enumerate(zip(sent, kept, strict=True)):
            check_survives(item, kept_item, f"{path}[{index}]")
    else:
        expect(sent == kept, path, repr(kept), sent)


def check_mistral(body):
    model = ChatCompletionStreamRequest if body.get("stream") else ChatCompletionRequest
    try:
        parsed = model.model_validate(body)
    except pydantic.ValidationError as error:
        raise Misfit(str(error)) from None
    check_survives(body, parsed.model_dump(by_alias=True, mode="json"), "request")


CHECKS = {
    "chat": lambda body: check(body, chat.CompletionCreateParams, "request"),
    "responses": lambda body: check(body, responses.ResponseCreateParams, "request"),
    "messages": lambda body: check(body, messages.MessageCreateParams, "request"),
    "mistral": check_mistral,
}
