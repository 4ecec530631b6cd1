"""All the objects of one installation, in the order in which they are safe to apply."""

from stockade.config import Config
from stockade.host.home import Home
from stockade.spec.cluster import Kubernetes
from stockade_cli.kubernetes.admission import admission
from stockade_cli.kubernetes.home_files import settings_files, template_files
from stockade_cli.kubernetes.namespace import account, namespace, quota
from stockade_cli.kubernetes.network import around_sandboxes, around_supervisor
from stockade_cli.kubernetes.objects import Object
from stockade_cli.kubernetes.supervisor import LISTENER, Supervisor, services, stateful_set, storage


def for_sandboxes(config: Config, settings: Kubernetes) -> list[Object]:
    """What any supervisor needs, inside the cluster or outside. The policy precedes the namespace that it guards."""
    return [
        *admission(settings),
        namespace(settings),
        quota(settings, config),
        *around_sandboxes(settings),
        *account(settings),
    ]


def for_supervisor(home: Home, config: Config, settings: Kubernetes, supervisor: Supervisor) -> list[Object]:
    files = settings_files(home, config, settings, LISTENER)
    return [
        *storage(settings, supervisor, files, template_files(home)),
        around_supervisor(settings, supervisor.callers),
        *services(settings, supervisor),
        stateful_set(settings, supervisor, files),
    ]
