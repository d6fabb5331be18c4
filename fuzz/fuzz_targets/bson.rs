#![no_main]

use dsm_fuzz::formats;

dsm_fuzz::target!(formats::bson_seeds, formats::bson);
