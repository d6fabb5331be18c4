#![no_main]

use dsm_fuzz::formats;

dsm_fuzz::target!(formats::infer_seeds, formats::infer);
