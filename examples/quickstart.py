"""Read 4 × 4 thumbnails of digits with a classifier that has only seen labelled 8 × 8 images."""

from sklearn.datasets import load_digits

import fastcross

digits = load_digits()
images, labels = digits.images, digits.target
thumbnails = fastcross.downsample(images, (4, 4))

# 400 unlabelled pairs teach the bridge, and 900 labelled images teach the classes.
model = fastcross.CrossClassifier()
model.fit(thumbnails[:400], reference=images[:400], labelled=(images[400:1300], labels[400:1300]))
print(f"Accuracy on new thumbnails: {model.score(thumbnails[1300:], labels[1300:]):.1%}")
print(fastcross.backend_info())
