"""Any FITS cube as float32 kelvin on the search grid."""
