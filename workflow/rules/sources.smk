# Embeddings that need no model. A key's first character says which rule makes the file.


# Store a set's frames, as the raw-pixel control.
use rule probe as stimuli with:
    output:
        "results/embeddings/_pixels/{set}/{scale}.{key}.h5",
    log:
        "results/logs/stimuli/{set}/{scale}.{key}.log",
    wildcard_constraints:
        key=r"[0-9a-f]{20}",


# Store features that were made elsewhere.
use rule probe as take_in with:
    output:
        "results/embeddings/{source}/{set}/{scale}.{key}.h5",
    log:
        "results/logs/take_in/{source}/{set}/{scale}.{key}.log",
    wildcard_constraints:
        key=r"i[0-9a-f]{19}",


# Present a large set's shards as one file, anew whenever one of them is.
use rule probe as join with:
    input:
        needed_files,
    output:
        "results/embeddings/{source}/{set}/{scale}.{key}.h5",
    log:
        "results/logs/join/{source}/{set}/{scale}.{key}.log",
    wildcard_constraints:
        key=r"j[0-9a-f]{19}",
