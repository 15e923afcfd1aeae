"""Resumable, ordered parallel work, on this machine or on a Dask cluster."""

from sceneforge.jobs.job import Job, file_job, fingerprint, folder_job
from sceneforge.jobs.ordered import ordered_map
from sceneforge.jobs.pools import Compute
from sceneforge.jobs.progress import notify, progress_bar

__all__ = ["Compute", "Job", "file_job", "fingerprint", "folder_job", "notify", "ordered_map", "progress_bar"]
