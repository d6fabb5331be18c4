// Starts `dsm lsp` for mDSL files.

const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

/** @type {LanguageClient | undefined} */
let client;

/** @returns {Promise<void>} */
exports.activate = () => {
  const [command, ...args] = workspace.getConfiguration("dsm").get("server", ["dsm", "lsp"]);
  // A program can import ontologies, rules and scripts, which change outside its own documents.
  const fileEvents = workspace.createFileSystemWatcher("**/*.{mdsl,dura,lua,ttl,nt,rdf,owl,jsonld,swrl,ocl}");
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "mdsl" }));
  client = new LanguageClient("mdsl", "mDSL", { command, args }, { documentSelector, synchronize: { fileEvents } });
  return client.start();
};

/** @returns {Promise<void> | undefined} */
exports.deactivate = () => client?.stop();
