// The globals that the scripts in vendor/ define.

declare const dagre: typeof import("@dagrejs/dagre");
declare const uPlot: typeof import("uplot");
