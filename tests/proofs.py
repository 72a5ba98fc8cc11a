"""Making small models need the steps that otherwise only large ones do."""

from mapsolve.strategy import proof_draft, proof_search, proof_tactics

SHRINK = proof_tactics.Tactics._shrink


def hobble(patch, *, bits=1, clusters=4, search=False, semidefinite=False):
    """No elimination beyond buckets of 2^`bits` entries, that patience with clusters, and only the searches named."""
    patch.setattr(proof_draft.Draft, "eliminate", lambda *_: None)
    patch.setattr(proof_tactics, "widest_bits", lambda *_: None)
    patch.setattr(proof_tactics.Tactics, "_shrink", lambda tactics, _: SHRINK(tactics, bits))
    patch.setattr(proof_tactics, "_CLUSTER_PATIENCE", clusters)
    patch.setattr(proof_tactics, "is_dense", lambda *_: semidefinite)
    patch.setattr(proof_tactics, "is_sparse", lambda *_: not semidefinite)
    patch.setattr(proof_search, "_BITS", (2, 4) if search else ())
