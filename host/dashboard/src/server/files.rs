//! The page's files, from `host/dashboard/page`. They hold no data, so they need no token, and the page can ask for it.

use super::TEXT;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

macro_rules! page_file {
    ($path:literal, $media_type:expr) => {
        (concat!("/", $path), $media_type, include_str!(concat!("../../page/", $path)))
    };
}

const LICENCES: &str = concat!(
    "This page uses two libraries.\n\n\ndagre, with graphlib, lays out the network: https://github.com/dagrejs/dagre\n\n",
    include_str!("../../page/vendor/dagre/LICENSE"),
    "\n\nuPlot draws the plots: https://github.com/leeoniya/uPlot\n\n",
    include_str!("../../page/vendor/uplot/LICENSE"),
);

/// Each with its path, its media type and its text.
pub const ALL: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../../page/index.html")),
    ("/licences.txt", TEXT, LICENCES),
    page_file!("icon.svg", "image/svg+xml"),
    page_file!("style.css", STYLE),
    page_file!("api.js", SCRIPT),
    page_file!("cards.js", SCRIPT),
    page_file!("chart.js", SCRIPT),
    page_file!("detail.js", SCRIPT),
    page_file!("dom.js", SCRIPT),
    page_file!("folds.js", SCRIPT),
    page_file!("format.js", SCRIPT),
    page_file!("graph.js", SCRIPT),
    page_file!("health.js", SCRIPT),
    page_file!("layout.js", SCRIPT),
    page_file!("list.js", SCRIPT),
    page_file!("main.js", SCRIPT),
    page_file!("plot.js", SCRIPT),
    page_file!("rates.js", SCRIPT),
    page_file!("state.js", SCRIPT),
    page_file!("why.js", SCRIPT),
    page_file!("vendor/dagre/dagre.min.js", SCRIPT),
    page_file!("vendor/uplot/uPlot.iife.min.js", SCRIPT),
    page_file!("vendor/uplot/uPlot.min.css", STYLE),
];
