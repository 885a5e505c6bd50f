"""`pants cuda-share-ptx`, which finds the SMs that can be made from one PTX."""
