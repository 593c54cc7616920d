"""Looks for leaks, confounds and faulty recordings in an experiment.

It only reads what training reads, and nothing that it finds reaches a model.
"""

from featurestore.audit.checks import audit
from featurestore.audit.finding import Finding, refuse_grave

__all__ = ["Finding", "audit", "refuse_grave"]
