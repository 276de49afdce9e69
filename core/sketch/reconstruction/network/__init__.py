"""The multi-view network (ShapeMVD: Lun et al., 2017). Only this package imports PyTorch."""
