#![no_main]

use dsm_fuzz::formats;

dsm_fuzz::target!(formats::influx_seeds, formats::influx);
