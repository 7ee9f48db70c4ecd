"""Errors that a user can act on. The command line prints them without a traceback."""


class DemitasseError(Exception):
    """Base of every error whose message names a cause and a fix."""


class JobError(DemitasseError, ValueError):
    """The job file or a setting is wrong."""


class InputError(DemitasseError, ValueError):
    """Input files or arrays cannot be used."""


class ModelError(DemitasseError, ValueError):
    """A model is missing, unreadable, or does not fit its inputs."""


class TrainingError(DemitasseError, ValueError):
    """A network cannot be trained on what it was given."""


class FitError(DemitasseError, ValueError):
    """Histograms cannot be fitted."""


class ClusterError(DemitasseError):
    """The cluster cannot be reached or cannot run the job."""


class OutputError(DemitasseError):
    """The output location cannot be used."""
