//! An editor's side of the protocol.

use crate::support::{Folder, Running};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{ChildStdout, Stdio};

/// Marks the cursor in a text.
const CURSOR: char = '‸';

pub struct Editor {
    pub folder: Folder,
    server: Running,
    replies: BufReader<ChildStdout>,
    /// Counts the requests, and the versions of documents.
    count: u64,
    /// What the server says that it can do.
    capabilities: Value,
    /// The text of each open document.
    open: HashMap<String, String>,
}

/// The byte at a position.
fn offset(text: &str, position: &Value) -> usize {
    let start: usize = text.split_inclusive('\n').take(position["line"].as_u64().unwrap() as usize).map(str::len).sum();
    let units: Vec<u16> = text[start..].encode_utf16().take(position["character"].as_u64().unwrap() as usize).collect();
    start + String::from_utf16(&units).unwrap().len()
}

pub fn marked<'a>(text: &'a str, range: &Value) -> &'a str {
    &text[offset(text, &range["start"])..offset(text, &range["end"])]
}

pub fn edited(text: &str, edits: &Value) -> String {
    let mut new = text.to_string();
    for edit in edits.as_array().unwrap().iter().rev() {
        let range = &edit["range"];
        new.replace_range(
            offset(text, &range["start"])..offset(text, &range["end"]),
            edit["newText"].as_str().unwrap(),
        );
    }
    new
}

impl Editor {
    pub fn start(files: &[(&str, &str)]) -> Self {
        Self::start_in(Folder::with(files), "lsp")
    }

    pub fn start_in(folder: Folder, arguments: &str) -> Self {
        let mut server =
            Running(folder.command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let replies = BufReader::new(server.0.stdout.take().unwrap());
        let mut editor = Self { folder, server, replies, count: 0, capabilities: Value::Null, open: HashMap::new() };
        let reply = editor.request("initialize", json!({"capabilities": {}, "rootUri": editor.uri("")})).unwrap();
        editor.capabilities = reply["capabilities"].clone();
        editor.notify("initialized", json!({}));
        editor
    }

    pub fn uri(&self, name: &str) -> String {
        format!("file://{}/{}", self.folder.path("").canonicalize().unwrap().display(), name.replace(' ', "%20"))
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        write!(self.server.0.stdin.as_ref().unwrap(), "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    }

    fn receive(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let headers = self.replies.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let length = headers.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).last();
            let mut body = vec![0; length.expect("the server has ended")];
            self.replies.read_exact(&mut body).unwrap();
            let message = serde_json::from_slice(&body).unwrap();
            if is_wanted(&message) {
                return message;
            }
        }
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    /// The result, or the error's message.
    pub fn request(&mut self, method: &str, params: Value) -> Result<Value, String> {
        self.count += 1;
        let id = self.count;
        self.send(json!({"id": id, "method": method, "params": params}));
        let reply = self.receive(|message| message["id"] == id);
        reply["error"]["message"].as_str().map_or(Ok(reply["result"].clone()), |message| Err(message.into()))
    }

    /// Opens or changes a document, and does not save it.
    pub fn write(&mut self, name: &str, text: &str) {
        self.count += 1;
        let document = json!({"uri": self.uri(name), "version": self.count, "languageId": "mdsl", "text": text});
        let method = if self.open.insert(name.into(), text.into()).is_some() { "didChange" } else { "didOpen" };
        self.notify(
            &format!("textDocument/{method}"),
            json!({"textDocument": document, "contentChanges": [{"text": text}]}),
        );
    }

    pub fn close(&mut self, name: &str) {
        self.open.remove(name);
        self.notify("textDocument/didClose", json!({"textDocument": {"uri": self.uri(name)}}));
    }

    /// The next diagnostics of a document, each as the text that it marks and its message.
    pub fn diagnostics(&mut self, name: &str) -> Vec<String> {
        // Whatever was published before this reply is out of date. A save has them all published again.
        self.request("dsm/unknown", Value::Null).unwrap_err();
        let uri = self.uri(name);
        self.notify("textDocument/didSave", json!({"textDocument": {"uri": uri}}));
        self.published(name)
    }

    pub fn published(&mut self, name: &str) -> Vec<String> {
        let uri = self.uri(name);
        let message = self.receive(|message| message["params"]["uri"] == uri);
        let shown =
            |it: &Value| format!("{}: {}", marked(&self.open[name], &it["range"]), it["message"].as_str().unwrap());
        message["params"]["diagnostics"].as_array().unwrap().iter().map(shown).collect()
    }

    /// Writes the text, and asks about its cursor.
    pub fn ask(&mut self, method: &str, name: &str, text: &str, mut params: Value) -> Result<Value, String> {
        let (before, after) = text.split_once(CURSOR).unwrap();
        self.write(name, &format!("{before}{after}"));
        let column = before.rsplit('\n').next().unwrap().encode_utf16().count();
        params["textDocument"] = json!({"uri": self.uri(name)});
        params["position"] = json!({"line": before.matches('\n').count(), "character": column});
        self.request(&format!("textDocument/{method}"), params)
    }

    /// Writes the text, and gives the semantic tokens of each type, in order and with a `|` between them.
    pub fn colours(&mut self, name: &str, text: &str) -> BTreeMap<String, String> {
        self.write(name, text);
        let params = json!({"textDocument": {"uri": self.uri(name)}});
        let reply = self.request("textDocument/semanticTokens/full", params).unwrap();
        let numbers: Vec<usize> = serde_json::from_value(reply["data"].clone()).unwrap();
        let types = &self.capabilities["semanticTokensProvider"]["legend"]["tokenTypes"];
        let mut tokens = BTreeMap::<String, Vec<&str>>::new();
        let (mut line, mut column) = (0, 0);
        for &[down, right, length, token_type, _] in numbers.as_chunks().0 {
            (line, column) = (line + down, if down == 0 { column + right } else { right });
            let position = |character| json!({"line": line, "character": character});
            let token = marked(text, &json!({"start": position(column), "end": position(column + length)}));
            tokens.entry(types[token_type].as_str().unwrap().into()).or_default().push(token);
        }
        tokens.into_iter().map(|(token_type, tokens)| (token_type, tokens.join("|"))).collect()
    }

    /// The name and the text of the document or the file at a URI.
    pub fn file(&self, uri: &str) -> (String, String) {
        let name = uri.strip_prefix(&self.uri("")).unwrap_or(&uri["file://".len()..]).replace("%20", " ");
        let text = self.open.get(&name).cloned().unwrap_or_else(|| self.folder.read(&name));
        (name, text)
    }

    /// The new text of each file that a rename changes.
    pub fn rename(&mut self, name: &str, text: &str, new_name: &str) -> Result<BTreeMap<String, String>, String> {
        let reply = self.ask("rename", name, text, json!({"newName": new_name}))?;
        let apply = |(uri, edits): (&String, &Value)| {
            let (name, text) = self.file(uri);
            (name, edited(&text, edits))
        };
        Ok(reply["changes"].as_object().unwrap().iter().map(apply).collect())
    }

    /// Gives the server's exit status.
    pub fn leave(mut self, shuts_down: bool) -> Option<i32> {
        if shuts_down {
            self.request("shutdown", Value::Null).unwrap();
        }
        self.notify("exit", Value::Null);
        self.server.exit_status()
    }
}
