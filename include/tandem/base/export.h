// Marks what libtandem.so exports. Everything else is built with hidden visibility.
#pragma once

// On a class, this exports its members and its type information, so that it can be caught or derived from outside.
#define TANDEM_API __attribute__((visibility("default")))

// On the private implementation of an exported class, which would otherwise be exported with it.
#define TANDEM_HIDDEN __attribute__((visibility("hidden")))
