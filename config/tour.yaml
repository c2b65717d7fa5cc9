# A tour of the paper's analyses on real weights, in minutes. docs/paper.md has the command.

models:
  siglip:
    checkpoint: google/siglip-base-patch16-224
    sets: [cat, astronaut, cup, cat_on_grass, lines_fg, lines_bg, lines_bg_fg, photos]
    untrained: [cat, photos]
  smolvlm:
    checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct
    sets: [cup]
    images: 2
    taps: [vision.3, vision.7, encoder, projector, llm.9, llm.29, answer.9, answer.29]
    max_new_tokens: 48

sets:
  cat: { kind: whole, image: "sample:cat", crop: 200, interpolation_check: true }
  astronaut: { kind: whole, image: "sample:astronaut", size: 224 }
  cup:
    kind: in_place
    background: sample:gravel
    objects: [{ image: "sample:coffee", mask: ellipse, area: 0.5 }]
    size: 250
    subject: cup
    angles: { step: 3 }
  cat_on_grass:
    kind: blended
    foreground: sample:cat
    background: sample:grass
    size: 256
    scales: [1, 4, 16]
    angles: { step: 5 }
  photos: # held out in turn. config/photos.yaml has hundreds
    kind: whole
    image: [
        "sample:astronaut", "sample:brick", "sample:camera", "sample:cat", "sample:china", "sample:clock",
        "sample:coffee", "sample:horse", "sample:flower", "sample:motorcycle", "sample:rocket", "sample:text"
      ]
    size: 224
    angles: { per_photo: 4 }
  lines_fg: &lines
    kind: blended
    foreground: sample:cat
    background: pattern:vertical
    angles: { step: 5 }
    substitution: false
  lines_bg: { <<: *lines, condition: bg }
  lines_bg_fg: { <<: *lines, condition: bg_fg }

transfer:
  - { train: lines_fg, test: [lines_bg, lines_bg_fg] }
  - { train: lines_bg_fg, test: [lines_fg, lines_bg] }
