//! What needs another program. `tests/interop/run` finds these tests by the name of this module.

use tokio::process::Command;
use toolnexus::a2a::Client;
use toolnexus::{App, Peer, Toolkit};

use super::common::agents::{self, profile_with};
use crate::manual::reference::page::Page;
use crate::support::{serve, write};

#[tokio::test]
#[ignore = "needs openssl; run tests/interop/run"]
async fn the_key_that_the_manuals_command_makes_signs_cards_with_the_manuals_config() {
    let page = Page::reference("a2a");
    let block_with = |language, text| {
        let mut blocks = page.blocks(language).into_iter();
        blocks.find(|block| block.contains(text)).unwrap()
    };
    let folder = tempfile::tempdir().unwrap();
    let shell = async |line: &str| {
        let mut command = Command::new("sh");
        let output = command
            .args(["-c", line])
            .current_dir(&folder)
            .output()
            .await
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };

    shell(block_with("sh", "genpkey")).await;
    let config = write(folder.path(), "mcp.json", block_with("json", "cardKeys"));
    let app = App::new(Toolkit::builder().config(config));
    let server = serve(app.a2a(profile_with([agents::echo()]))).await;

    // Connecting only reads the card, so nothing is sent to the public URL that it names.
    let public_key = shell("openssl pkey -in cards.pem -pubout").await;
    Client::connect(Peer::new(server.url()).verify_card_with(public_key))
        .await
        .unwrap();
}
