//! The protocol's messages, on standard input and output. They are handled one at a time.

use crate::navigation::{self, LibraryCopies};
use crate::uri::path_of;
use crate::workspace::Workspace;
use crate::{Plugins, completion, diagnostics, formatting, highlighting, hover, rename};
use dsm_runtime::Catalogue;
use lsp_server::{Connection, ErrorCode, Message, Notification, ProtocolError, Request, Response};
use lsp_types::{
    DidChangeTextDocumentParams, DidCloseTextDocumentParams, DidOpenTextDocumentParams, PublishDiagnosticsParams,
    TextDocumentContentChangeEvent, Uri,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};
use std::convert::Infallible;
use std::fmt::Display;
use std::time::Duration;

/// Documents are checked once the editor has been quiet for this long.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the editor does not follow the protocol: {0}")]
    Protocol(#[from] ProtocolError),
    #[error("cannot talk to the editor: {0}")]
    Io(#[from] std::io::Error),
    #[error("the editor left without a `shutdown`")]
    Abandoned,
}

/// Serves one editor, until it leaves.
pub fn serve(catalogue: Catalogue, plugins: Plugins) -> Result<(), Error> {
    let (connection, threads) = Connection::stdio();
    let (id, client) = connection.initialize_start()?;
    let capabilities = json!({
        // Each change brings the whole text.
        "textDocumentSync": {"openClose": true, "change": 1, "save": true},
        "hoverProvider": true,
        "completionProvider": {"triggerCharacters": [".", ":"]},
        "definitionProvider": true,
        "renameProvider": {"prepareProvider": true},
        "documentFormattingProvider": true,
        "semanticTokensProvider": {
            "legend": {"tokenTypes": highlighting::LEGEND.map(|(_, name)| name), "tokenModifiers": []},
            "full": true,
        },
    });
    let about = json!({"name": "dsm", "version": env!("CARGO_PKG_VERSION")});
    connection.initialize_finish(id, json!({"capabilities": capabilities, "serverInfo": about}))?;

    let folders = client["workspaceFolders"].as_array().into_iter().flatten().map(|folder| &folder["uri"]);
    let mut roots: Vec<_> = folders.chain([&client["rootUri"]]).filter_map(Value::as_str).collect();
    roots.dedup();
    let workspace = Workspace::new(catalogue, plugins, roots.iter().map(|&uri| path_of(&Uri(uri.into()))).collect());
    Server { connection, workspace, copies: LibraryCopies::default(), has_changes: false }.run()?;
    Ok(threads.join()?)
}

struct Server {
    connection: Connection,
    workspace: Workspace,
    copies: LibraryCopies,
    /// The diagnostics that the editor shows may be out of date.
    has_changes: bool,
}

impl Server {
    fn run(mut self) -> Result<(), Error> {
        loop {
            let receiver = &self.connection.receiver;
            let next =
                if self.has_changes { receiver.recv_timeout(PAUSE) } else { receiver.recv().map_err(Into::into) };
            match next {
                Ok(Message::Request(request)) if self.connection.handle_shutdown(&request)? => return Ok(()),
                Ok(Message::Request(request)) => {
                    let response = self.answer(request);
                    self.send(response);
                }
                Ok(Message::Notification(notification)) => {
                    if let Err(error) = self.take_note(notification) {
                        let params = json!({"type": 1, "message": format!("cannot read a notification: {error}")});
                        self.send(Notification::new("window/logMessage".into(), params));
                    }
                }
                Ok(Message::Response(_)) => {}
                Err(error) if error.is_timeout() => self.publish_all(),
                Err(_) => return Err(Error::Abandoned),
            }
        }
    }

    fn send(&self, message: impl Into<Message>) {
        // If the editor has gone, the next read says so.
        let _ = self.connection.sender.send(message.into());
    }

    fn answer(&mut self, request: Request) -> Response {
        let workspace = &mut self.workspace;
        let copies = &mut self.copies;
        match request.method.as_str() {
            "textDocument/hover" => reply(request, |params| hover::hover(workspace, params)),
            "textDocument/completion" => reply(request, |params| completion::complete(workspace, params)),
            "textDocument/definition" => reply(request, |params| navigation::definition(workspace, copies, params)),
            "textDocument/formatting" => reply(request, |params| formatting::format(workspace, params)),
            "textDocument/semanticTokens/full" => reply(request, |params| highlighting::tokens(workspace, params)),
            "textDocument/prepareRename" => reply_or_refuse(request, |params| rename::prepare(workspace, params)),
            "textDocument/rename" => reply_or_refuse(request, |params| {
                // A file that is not open may have changed, and edits to its old text would damage it.
                workspace.forget();
                rename::rename(workspace, params)
            }),
            other => Response::new_err(request.id, ErrorCode::MethodNotFound as i32, format!("dsm has no {other}")),
        }
    }

    fn take_note(&mut self, Notification { method, params }: Notification) -> serde_json::Result<()> {
        match method.as_str() {
            "textDocument/didOpen" => {
                let document = from_value::<DidOpenTextDocumentParams>(params)?.text_document;
                self.workspace.set(document.uri, document.version, &document.text);
            }
            "textDocument/didChange" => {
                let DidChangeTextDocumentParams { text_document, mut content_changes } = from_value(params)?;
                let Some(TextDocumentContentChangeEvent::TextDocumentContentChangeWholeDocument(whole)) =
                    content_changes.pop()
                else {
                    return Err(serde::de::Error::custom("a change must bring the whole text"));
                };
                self.workspace.set(text_document.text_document_identifier.uri, text_document.version, &whole.text);
            }
            "textDocument/didClose" => {
                let uri = from_value::<DidCloseTextDocumentParams>(params)?.text_document.uri;
                self.workspace.close(&uri);
                self.publish(PublishDiagnosticsParams { uri, version: None, diagnostics: Vec::new() });
            }
            "textDocument/didSave" | "workspace/didChangeWatchedFiles" => {}
            _ => return Ok(()),
        }
        self.workspace.forget();
        self.has_changes = true;
        Ok(())
    }

    /// Any document may import the one that has changed.
    fn publish_all(&mut self) {
        self.has_changes = false;
        let open: Vec<(Uri, i32)> = self.workspace.documents().map(|it| (it.uri.clone(), it.version)).collect();
        for (uri, version) in open {
            let diagnostics = diagnostics::of(&mut self.workspace, &uri);
            self.publish(PublishDiagnosticsParams { uri, version: Some(version), diagnostics });
        }
    }

    fn publish(&self, params: PublishDiagnosticsParams) {
        self.send(Notification::new("textDocument/publishDiagnostics".into(), params));
    }
}

fn reply<P: DeserializeOwned, R: Serialize>(request: Request, handle: impl FnOnce(P) -> R) -> Response {
    reply_or_refuse(request, |params| Ok::<_, Infallible>(handle(params)))
}

fn reply_or_refuse<P: DeserializeOwned, R: Serialize, E: Display>(
    request: Request,
    handle: impl FnOnce(P) -> Result<R, E>,
) -> Response {
    match from_value(request.params).map(handle) {
        Ok(Ok(result)) => Response::new_ok(request.id, result),
        Ok(Err(refusal)) => Response::new_err(request.id, ErrorCode::RequestFailed as i32, refusal.to_string()),
        Err(error) => Response::new_err(request.id, ErrorCode::InvalidParams as i32, error.to_string()),
    }
}
