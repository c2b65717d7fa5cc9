# The repair `combined` at its defaults, beside plain LoRA and shuffled labels. docs/repair-study.md has the commands.

models:
  smolvlm:
    checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct
    ask: none
    untrained: false
    choose: [turns]
    repairs: [combined, llm]

sets:
  turns: { kind: whole, image: data/photos.csv, group: author, shows: class, angles: [0, 90, 180, 270] }

questions:
  top: # which the repairs train on
    prompt: Which way does the top of the scene point? Answer top, right, bottom or left.
    options: &sides { 0: top, 90: right, 180: bottom, 270: left }
    letters: false
    max_new_tokens: 4
  sky:
    prompt: On which side of the image is the sky? Answer left, bottom, right or top.
    options: *sides
    letters: false
    max_new_tokens: 4
  number:
    prompt: By how many degrees is this image rotated {direction}? Answer 0, 90, 180 or 270.
    option: "{angle}"
    letters: false
    max_new_tokens: 6

repair:
  epochs: 1 # what `combined` takes by default here, so that `llm` has the same budget
  seeds: { combined: 2 }
  shuffled_labels: [combined]

origins:
  data/images: the folder dataset/images of github.com/ZhengyuZhao/Targeted-Transfer (Flickr photos, CC BY 2.0)
