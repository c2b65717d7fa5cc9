# The demo: can a model say what a probe reads from its vision encoder? config/README.md describes each key.

models:
  smolvlm:
    checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct
    display_name: SmolVLM-256M
    choose: [turned, placed] # the sets that it is asked about
    ask: none # no open questions
    untrained: false # true adds the model with random weights as a control, and takes three minutes more

sets:
  turned: # each photo at four quarter turns
    display_name: turned photos
    kind: whole
    image: &photos [
        "sample:astronaut", "sample:camera", "sample:cat", "sample:china", "sample:clock", "sample:coffee",
        "sample:flower", "sample:hopper", "sample:horse", "sample:motorcycle", "sample:rocket", "sample:text"
      ]
    angles: [0, 90, 180, 270]
  placed: # each photo on the left of a grey frame, and on the right
    display_name: placed photos
    kind: placed
    image: *photos
    subject: photo

questions:
  top:
    prompt: Which way does the top of the scene point? Answer top, right, bottom or left.
    options: { 0: top, 90: right, 180: bottom, 270: left }
    letters: false
    max_new_tokens: 4
  side:
    prompt: On which side of the image is the photo? Answer {options}.
    target: side
    letters: false
    max_new_tokens: 4

probe:
  pooling: [grid2] # average the features within each quarter of the frame
  photo_folds: 12 # hold out one photo at a time
