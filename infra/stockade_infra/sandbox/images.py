"""Declares a sandbox's images, and gives the facts that its plan needs of them."""

from typing import Any

import pulumi
import pulumi_docker as docker
from pulumi.output import UNKNOWN

from stockade.building.context import BuildContext
from stockade.errors import NotFound
from stockade.host.home import Home
from stockade.plan import Image
from stockade_infra.sandbox.build_context import discard, stage, staging_folder
from stockade_infra.sandbox.preparation import Prepared, Source, image_facts
from stockade_infra.sandbox.stack_context import one_line


def existing(name: str, source: Source, opts: pulumi.ResourceOptions) -> tuple[docker.RemoteImage, Any]:
    """The resource, and an Output of the image's facts."""
    # A tag that has moved replaces the resource. Removing the resource never removes the image.
    resource = docker.RemoteImage(
        name, name=source.reference, keep_locally=True, triggers={"id": _id(source)}, opts=opts
    )
    return resource, pulumi.Output.from_input(source.facts or UNKNOWN)


def built(
    name: str, sandbox: Prepared, context: BuildContext, opts: pulumi.ResourceOptions
) -> tuple[docker.RemoteImage, Any]:
    home = Home()
    staged = staging_folder(home, sandbox.name)
    if not pulumi.runtime.is_dry_run():
        stage(context, staged)
    resource = docker.RemoteImage(
        name,
        name=f"stockade/build:{home.id}-{sandbox.name}",
        keep_locally=True,
        # Another builder would not see the engine's own images. No label: containers would inherit it.
        build={"context": str(staged), "builder": "default"},
        triggers={
            "context": context.digest,
            "from": _id(sandbox.agent) if context.uses_default_image else "",
        },
        opts=opts,
    )

    def finish(image_id: str) -> Image:
        if not pulumi.runtime.is_dry_run():
            discard(staged)
        with one_line(sandbox.name):
            if facts := image_facts(image_id):
                return facts
            raise NotFound("Its image is gone. Run `pulumi up --refresh` to build it.")

    return resource, resource.image_id.apply(finish)


def _id(source: Source) -> Any:
    return source.facts.id if source.facts else pulumi.Output.from_input(UNKNOWN)
