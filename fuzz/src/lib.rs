//! Fuzz targets for Lonca.
