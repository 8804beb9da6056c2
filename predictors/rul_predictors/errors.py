"""What users are told when their input is at fault."""


class InputError(ValueError):
    """The data, a model file or a setting cannot be used. The message says where and why."""


class DataWarning(UserWarning):
    """The data was usable, but something in it deserves a look."""
