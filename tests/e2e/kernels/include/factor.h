#pragma once

constexpr int kFactor = FACTOR;

const char* text();
