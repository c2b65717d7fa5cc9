# RotBench's protocol, on the photos in a folder named photos. docs/repair.md says how it differs.

models:
  smolvlm:
    checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct
    ask: none
    choose: [turns]

sets:
  turns: { kind: whole, image: photos, size: 384, angles: [0, 90, 180, 270] }

questions:
  rotbench:
    prompt: "By how many degrees has this image been rotated {direction}?\n{options}\nReply with one letter."
    option: "{angle}"
    direction: counterclockwise

origins:
  photos: a folder of your own upright photos
