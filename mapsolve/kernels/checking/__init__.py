"""The loops of the certificate checker. They import no other kernel, and check each index that comes from a
certificate, which may hold anything."""
