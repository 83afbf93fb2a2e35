// Starts `driftlab lsp` for every document in the language, saved or not.

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = async function () {
  const command = vscode.workspace.getConfiguration("driftlab").get("path");
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "drift" }));
  client = new LanguageClient("driftlab", "driftlab", { command, args: ["lsp"] }, { documentSelector });
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage(
      `"${command} lsp" did not start. Install driftlab[lsp], and give its program in the setting driftlab.path.`,
    );
  }
};

exports.deactivate = function () {
  return client?.isRunning() ? client.stop() : undefined;
};
