# IJB-B or IJB-C, with loose_crop/ and meta/ as InsightFace distributes them.
kind: ijb
root: null
