"""Answers Pulumi's provider calls by planning and applying with the Terraform provider.

The bridge tells Pulumi that it does not take secrets. Pulumi then sends plain values, and itself
marks every output as secret whose input was.
"""

import base64
import functools
from collections.abc import Callable, Collection
from importlib.metadata import version
from typing import Any

import grpc
from google.protobuf import empty_pb2, json_format, struct_pb2
from pulumi.runtime import proto

from stockade_infra.bridge import networks, values
from stockade_infra.bridge.schema import RESOURCES, Field, Fields, read_block
from stockade_infra.bridge.terraform import ProviderError, Terraform, errors
from stockade_infra.bridge.values import State, pack, unpack

PRIVATE = "__private"
Call = Callable[[Any, Any], Any]


def _struct(properties: dict[str, Any]) -> struct_pb2.Struct:
    struct = struct_pb2.Struct()
    struct.update(properties)
    return struct


class Resource:
    """One resource's type, and its state as Pulumi last saved it."""

    def __init__(self, terraform: Terraform, urn: str, id: str = "", saved: Any = None) -> None:
        token = urn.split("::")[2].rpartition("$")[2]
        if token not in RESOURCES:
            raise ProviderError(f"{token} needs the official Docker plugin; this is Stockade's offline one.")
        self.terraform = terraform
        self.kind = RESOURCES[token]
        schema = next(entry.schema for entry in terraform.schemas.resources if entry.name == self.kind)
        self.fields: Fields = read_block(schema.block)
        self.state: State | None = None
        self.private = b""
        if id:
            properties = json_format.MessageToDict(saved)
            self.state = values.to_terraform(self.fields, properties | {"id": id})
            self.private = base64.b64decode(properties.get(PRIVATE, ""))

    def outputs(self) -> struct_pb2.Struct:
        assert self.state
        properties = values.to_pulumi(self.fields, self.state)
        del properties["id"]
        return _struct(properties | {PRIVATE: base64.b64encode(self.private).decode()})

    def plan(self, inputs: Any, ignored: Collection[str] = ()) -> tuple[Any, dict[str, Any]]:
        """The provider's plan, and the request that would apply it. Ignored properties stay as they were read."""
        config = values.to_terraform(self.fields, json_format.MessageToDict(inputs))
        if self.state:
            config |= {field.name: self.state[field.name] for field in self.fields if field.pulumi_name in ignored}
        change = {"kind": self.kind, "prior": pack(self.state), "config": pack(config)}
        wanted = pack(values.propose(self.fields, self.state, config))
        planned = self.terraform.call("PlanResourceChange", **change, wanted=wanted, private=self.private)
        return planned, change | {"wanted": planned.state, "private": planned.private}

    def apply(self, inputs: Any, ignored: Collection[str] = ()) -> None:
        applied = self.terraform.attempt("ApplyResourceChange", **self.plan(inputs, ignored)[1])
        new = self.state is None
        self.state, self.private = unpack(applied.state), applied.private
        if failures := errors(applied):
            # Pulumi forgets a failed creation, so a half-made object would block the next attempt.
            if new and self.state and self.state["id"] and self.kind != "docker_volume":
                self.delete()
            raise ProviderError("; ".join(failures))
        if self.state is None:
            raise ProviderError("It was removed while it was being set up. Try again.")

    def create(self, inputs: Any, host: str | None) -> None:
        if host and self.kind == "docker_network" and (planned := unpack(self.plan(inputs)[0].state)):
            self.state, self.private = networks.create(host, planned), networks.PRIVATE
        if self.state is None:
            self.private = b""
            self.apply(inputs)

    def read(self) -> None:
        found = self.terraform.call("ReadResource", kind=self.kind, state=pack(self.state), private=self.private)
        self.state, self.private = unpack(found.state), found.private

    def delete(self) -> None:
        change = {"prior": pack(self.state), "wanted": pack(None), "config": pack(None)}
        self.terraform.call("ApplyResourceChange", kind=self.kind, private=self.private, **change)


def _changes(field: Field, before: State, after: State, inputs: dict[str, Any]) -> bool:
    # For a computed set that the program does not know yet, the provider plans the old value.
    if inputs.get(field.pulumi_name) == values.PULUMI_UNKNOWN:
        return True
    # A computed field that turns unknown is a consequence of a change, not a part of it.
    if field.pulumi_name not in inputs and after[field.name] is values.UNKNOWN:
        return False
    return field.name != "id" and not values.same(field, before[field.name], after[field.name])


def _call(method: Call) -> Callable[[Any, Any, Any], Any]:
    @functools.wraps(method)
    def answer(self: Any, request: Any, context: Any) -> Any:
        try:
            return method(self, request)
        except ProviderError as error:
            return context.abort(grpc.StatusCode.UNKNOWN, str(error))

    return answer


class Provider(proto.ResourceProviderServicer):
    def __init__(self, terraform: Terraform) -> None:
        self.terraform = terraform
        self._host: str | None = None

    @_call
    def GetPluginInfo(self, request: Any) -> Any:
        return proto.PluginInfo(version=version("pulumi_docker"))

    @_call
    def CheckConfig(self, request: Any) -> Any:
        return proto.CheckResponse(inputs=request.news)

    @_call
    def DiffConfig(self, request: Any) -> Any:
        return proto.DiffResponse()

    @_call
    def Configure(self, request: Any) -> Any:
        fields = read_block(self.terraform.schemas.provider.block)
        # Pulumi sends settings that are not strings as JSON text; Stockade sets none of those.
        settings = json_format.MessageToDict(request.args)
        if unsupported := settings.keys() - {"host", "version"} - {key for key in settings if key[:2] == "__"}:
            raise ProviderError(f"Only the official Docker plugin takes {', '.join(sorted(unsupported))}.")
        self.terraform.call("ConfigureProvider", config=pack(values.to_terraform(fields, settings)))
        self._host = settings.get("host")
        return proto.ConfigureResponse(acceptSecrets=False, supportsPreview=False)

    @_call
    def Check(self, request: Any) -> Any:
        fields = Resource(self.terraform, request.urn).fields
        failures = [
            proto.CheckFailure(property=name, reason="only the official Docker plugin has this property")
            for name in values.strays(fields, json_format.MessageToDict(request.news))
        ]
        return proto.CheckResponse(inputs=request.news, failures=failures)

    @_call
    def Diff(self, request: Any) -> Any:
        resource = Resource(self.terraform, request.urn, request.id, request.olds)
        planned, _ = resource.plan(request.news, request.ignoreChanges)
        before, after = resource.state, unpack(planned.state)
        assert before and after
        forcing = {path.steps[0].name for path in planned.replace}
        inputs = json_format.MessageToDict(request.news)
        compared = (field for field in resource.fields if field.pulumi_name not in request.ignoreChanges)
        asked = [field for field in compared if _changes(field, before, after, inputs)]
        return proto.DiffResponse(
            changes=proto.DiffResponse.DIFF_SOME if asked else proto.DiffResponse.DIFF_NONE,
            diffs=[field.pulumi_name for field in asked],
            replaces=[field.pulumi_name for field in asked if field.name in forcing],
        )

    @_call
    def Create(self, request: Any) -> Any:
        resource = Resource(self.terraform, request.urn)
        resource.create(request.properties, self._host)
        assert resource.state
        return proto.CreateResponse(id=resource.state["id"], properties=resource.outputs())

    @_call
    def Update(self, request: Any) -> Any:
        resource = Resource(self.terraform, request.urn, request.id, request.olds)
        resource.apply(request.news, request.ignoreChanges)
        return proto.UpdateResponse(properties=resource.outputs())

    @_call
    def Read(self, request: Any) -> Any:
        resource = Resource(self.terraform, request.urn, request.id, request.properties)
        resource.read()
        if resource.state is None:
            return proto.ReadResponse()
        return proto.ReadResponse(id=resource.state["id"], properties=resource.outputs(), inputs=request.inputs)

    @_call
    def Delete(self, request: Any) -> Any:
        Resource(self.terraform, request.urn, request.id, request.properties).delete()
        return empty_pb2.Empty()

    @_call
    def Cancel(self, request: Any) -> Any:
        return empty_pb2.Empty()
