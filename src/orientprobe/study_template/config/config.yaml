# `snakemake -n` shows the plan, `snakemake` runs it here, and `snakemake --profile slurm` on a cluster.
# Angles are degrees, clockwise. A relative path starts at the study folder.

models:
  siglip:
    checkpoint: google/siglip-base-patch16-224 # a hub name or a folder
  # smolvlm:
  #   checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct
  #   sets: [cat]                # default: every set
  #   images: 2                  # the upright picture, then the rotated one
  #   taps: [encoder, projector] # also vision.N, llm.N, answer.N; N may be *
  #   ask: test                  # which frames the model is asked about: test, all or none

sets:
  cat:
    kind: whole
    image: sample:cat # or a path
    angles: { start: 0, stop: 180, step: 3 }
  # photos: # only held-out photos show that a model knows which way is up
  #   kind: whole
  #   image: photos # a folder, a glob, a list or a CSV
  #   size: 224
  #   angles: { per_photo: 4 }
  # cup:
  #   kind: in_place
  #   background: photos/beach.jpg
  #   objects: [{ image: photos/cup.png, area: 0.25, at: [0.5, 0.5] }]
  # cat_on_grass:
  #   kind: blended
  #   foreground: sample:cat
  #   background: sample:grass
  #   scales: [1, 4, 16]
  # turntable:
  #   kind: frames
  #   manifest: photos/angles.csv # columns: file, angle

# device: cpu # ask Slurm for no GPUs
