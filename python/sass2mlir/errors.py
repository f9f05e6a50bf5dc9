"""What calls raise and warn of. A file that the system cannot read or write gives `OSError`."""


class Error(Exception):
    """The base of this package's exceptions."""


class InputError(Error):
    """An input is damaged, passes a limit, or lacks the code that the call needs."""


class UnsupportedError(Error):
    """An architecture, a format or an instruction is not understood."""


class ConfigError(Error, ValueError):
    """A rule, an allow-list, a config, a glob or the name of a GPU has a mistake."""


class FunctionError(Error, LookupError):
    """No function has that name, or several do where one is needed."""


class LaunchError(Error, ValueError):
    """The arguments or the sizes do not suit the kernel."""


class Refusal(Error):
    """An edit is turned down. If it ends a pass, the function stays as it was and the others go on."""


class PassError(Error):
    """A pass has failed, or has used an op that is gone or is another function's."""


class KernelFault(Error):
    """A thread could not go on, as after an access out of bounds."""

    def __init__(
        self,
        message: str,
        function: str,
        offset: int,
        instruction: str,
        block: tuple[int, int, int],
        thread: tuple[int, int, int],
        printed: str,
    ) -> None:
        # With all its arguments, it can be pickled and so leave a worker process.
        super().__init__(message, function, offset, instruction, block, thread, printed)
        self.function, self.offset, self.instruction = function, offset, instruction
        self.block, self.thread, self.printed = block, thread, printed

    def __str__(self) -> str:
        return str(self.args[0])


class IncompleteWarning(UserWarning):
    """A call left something out or had nothing to do, and its result covers the rest."""
