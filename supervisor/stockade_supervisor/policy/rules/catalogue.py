"""The built-in rules: each one's id, verdict and reason."""

from enum import Enum

from ..ruling import Ruling, Verdict

_BLOCK, _APPROVE = Verdict.block, Verdict.approve
_ASK = "Get approval, or leave this step to a person."


class BuiltIn(Enum):
    """In a reason, {} stands for the part of the command that the rule met."""

    REMOVE_ROOT = (
        _BLOCK,
        "`{}` removes the root or a system folder. Name the folder that you mean, such as ./build.",
    )
    REMOVE_HOME = _BLOCK, "`{}` removes a home folder. Name the folder inside it that you mean."
    CHMOD_ROOT = (
        _BLOCK,
        "`{}` changes the permissions or owner of the whole system. Name the folder that you mean.",
    )
    FORMAT_DEVICE = _BLOCK, "`{}` formats, wipes or partitions a device. Work on an image file instead."
    OVERWRITE_DEVICE = _BLOCK, "`{}` overwrites a device. Write to an ordinary file instead."
    FORK_BOMB = _BLOCK, "The function `{}` starts copies of itself without end. Give it a condition to stop."
    TOO_COMPLEX = _BLOCK, "The command {}. Split it up, or save it as a script file and run that."
    INVALID_POLICY = _BLOCK, "No command runs until the operator corrects the policy file. {}"
    GIT_PUSH = _APPROVE, f"`{{}}` publishes commits. {_ASK} Local commits need none."
    PUBLISH_PACKAGE = _APPROVE, f"`{{}}` publishes a package, image or release. {_ASK} Building needs none."
    DOWNLOADED_CODE = (
        _APPROVE,
        "This runs downloaded code: {}. Get approval, or save the download and read it before you run it.",
    )
    UNKNOWN_CODE = (
        _APPROVE,
        "This is only known once the command runs: {}. Write it out in plain words, with variables in "
        "double quotes, or get approval.",
    )
    UNPARSED = _APPROVE, "The shell code cannot be parsed: {}. Correct or simplify it, or get approval."

    @property
    def id(self) -> str:
        return self.name.lower().replace("_", "-")

    @property
    def verdict(self) -> Verdict:
        return self.value[0]

    def ruling(self, subject: str) -> Ruling:
        return Ruling(self.verdict, self.id, self.value[1].format(subject), waivable=self in _WAIVABLE)


_WAIVABLE = frozenset({BuiltIn.DOWNLOADED_CODE, BuiltIn.UNKNOWN_CODE, BuiltIn.UNPARSED})
DEFAULT_ID = "default"
RESERVED_IDS = frozenset({DEFAULT_ID, *(rule.id for rule in BuiltIn)})
