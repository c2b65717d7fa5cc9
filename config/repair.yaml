# Where does SmolVLM lose the angle, and what repairs it? docs/repair-study.md gives the findings.

questions:
  top:
    prompt: &top Which way does the top of the scene point? Answer top, right, bottom or left.
    options: &sides { 0: top, 90: right, 180: bottom, 270: left }
    letters: false
    max_new_tokens: 6
  sky:
    prompt: On which side of the image is the sky? Answer left, bottom, right or top.
    options: *sides
    letters: false
    max_new_tokens: 6
  degrees:
    prompt: By how much is this image rotated {direction}?
    max_new_tokens: 6
  upside_down:
    prompt: Is this image upside down? Answer yes or no.
    yes_at: 180
    max_new_tokens: 6

models:
  smolvlm:
    checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct
    taps:
      [encoder, llm.4, llm.14, llm.29,
       question.4, question.9, question.14, question.19, question.29,
       answer.4, answer.9, answer.14, answer.19, answer.29]
    prompt: *top
    ask: none
    untrained: false
    choose: [turns]
    trace: [turns]
    repairs: [llm, projector, layout]
  smolvlm500:
    checkpoint: HuggingFaceTB/SmolVLM-500M-Instruct
    taps: [encoder, llm.15, question.15, answer.15, answer.31]
    prompt: *top
    ask: none
    untrained: false
    choose: [turns]
    questions: [top, upside_down]

sets:
  turns: { kind: whole, image: photos.txt, size: 384, angles: [0, 90, 180, 270] }

tracing: { questions: [top, upside_down], photos: 80, windows: 5 }

repair:
  questions: [top]
  wordings: false
  anchors: false
  epochs: 2
  step_frames: 8
  llm_learning_rate: 0.001
  seeds: { layout: 3, projector: 3 }
  shuffled_labels: [layout]

origins:
  data/images: the folder dataset/images of github.com/ZhengyuZhao/Targeted-Transfer (Flickr photos, CC BY 2.0)
