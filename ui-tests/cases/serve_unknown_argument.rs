fn main() {
    toolnexus::serve!(port = 8080)
}
