# Where does SmolVLM lose the angle? docs/depth-study.md gives the findings.

models:
  smolvlm:
    checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct
    taps: ["vision.*", encoder, projector, "llm.*", "answer.*"]
    max_new_tokens: 24
    steer: [photos]

sets:
  photos:
    kind: whole
    image:
      - sample:astronaut
      - sample:brick
      - sample:camera
      - sample:cat
      - sample:china
      - sample:clock
      - sample:coffee
      - sample:coins
      - sample:flower
      - sample:motorcycle
      - sample:rocket
      - sample:text
    angles: { stop: 360, step: 15 }

probe:
  arcs: []
  photo_folds: 6
