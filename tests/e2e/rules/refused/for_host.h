// No rule declares this.
