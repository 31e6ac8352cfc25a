"""Token files on web servers, in buckets and on the Hugging Face hub.

`mirror` gives each a stand-in of the right size in the cache, beside real copies of its sidecars, so
that finding and checking files is the same as for local ones. A stand-in's contents are never read:
the core asks `files.fetch` for the bytes.
"""
