# Does training give an encoder a sense of upright? docs/photo-study.md gives the findings.

models:
  siglip: { checkpoint: google/siglip-base-patch16-224 }
  dinov2: { checkpoint: facebook/dinov2-small }
  vit: { checkpoint: google/vit-base-patch16-224 }

sets:
  photos: { kind: whole, image: photos.txt, size: 224, angles: { per_photo: 4 } }

origins:
  data/images: the folder dataset/images of github.com/ZhengyuZhao/Targeted-Transfer (Flickr photos, CC BY 2.0)
