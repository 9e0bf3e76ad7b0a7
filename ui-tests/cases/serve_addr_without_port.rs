fn main() {
    toolnexus::serve!(addr = "localhost")
}
