// Work for a compiler: it is compiled, and never run.
#include <algorithm>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

template <typename Key> std::string ranking(std::istream &input) {
    std::unordered_map<Key, int> counts;
    for (Key key; input >> key;) {
        counts[key]++;
    }
    const std::map<Key, int> ordered(counts.begin(), counts.end());
    std::vector<std::pair<Key, int>> rows(ordered.begin(), ordered.end());
    std::stable_sort(rows.begin(), rows.end(), [](auto &a, auto &b) { return a.second > b.second; });
    std::ostringstream text;
    for (const auto &[key, count] : rows) {
        text << key << ' ' << count << '\n';
    }
    return text.str();
}

int main() { std::cout << ranking<std::string>(std::cin); }
