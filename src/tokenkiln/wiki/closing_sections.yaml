# The titles of the sections that close an article, by language, in lower case.
en: see also, references, reference, notes, note, footnotes, endnotes, citations, sources, bibliography,
  further reading, external links, external link, works cited, explanatory notes, general references,
  cited sources, primary sources, secondary sources, related pages, other websites, gallery
fi: katso myös, lähteet, lähde, viitteet, lähdeviitteet, huomautukset, huomioita, kirjallisuutta,
  aiheesta muualla, ulkoiset linkit, linkit, lisälukemista, kuvia, kuvagalleria
sw: tazama pia, angalia pia, ona pia, marejeo, marejeleo, tanbihi, viungo vya nje, kiungo cha nje, viungo,
  vyanzo, kujisomea, masomo zaidi, kusoma zaidi, bibliografia, picha
zh: 参见, 參見, 参看, 參看, 参阅, 參閱, 另见, 另見, 相关条目, 相關條目, 参考, 參考, 参考文献, 參考文獻, 参考资料, 參考資料,
  参考来源, 參考來源, 参考书目, 參考書目, 资料来源, 資料來源, 来源, 來源, 注释, 注釋, 註釋, 註解, 注解, 脚注, 腳註, 腳注, 註腳,
  注脚, 备注, 備註, 引用, 外部链接, 外部連結, 外部鏈接, 外部连接, 外部連接, 外部连结, 外部鏈結, 延伸阅读, 延伸閱讀, 扩展阅读,
  擴展閱讀, 书目, 書目, 相关链接, 相關連結, 参考网址, 參考網址
ar: انظر أيضا, انظر أيضًا, انظر أيضاً, طالع أيضا, مراجع, المراجع, مصادر, المصادر, وصلات خارجية, روابط خارجية, ملاحظات, هوامش
bg: вижте също, източници, бележки, външни препратки, литература, библиография
ca: vegeu també, referències, notes, bibliografia, enllaços externs
cs: odkazy, reference, poznámky, literatura, související články, externí odkazy, zdroje
da: se også, referencer, noter, kilder, litteratur, eksterne henvisninger, ekstern henvisning, eksterne links, kilder og henvisninger
de: siehe auch, literatur, weblinks, einzelnachweise, anmerkungen, quellen, belege, fußnoten, nachweise
el: δείτε επίσης, παραπομπές, σημειώσεις, πηγές, βιβλιογραφία, εξωτερικοί σύνδεσμοι
es: véase también, referencias, notas, bibliografía, enlaces externos, fuentes
et: vaata ka, viited, märkused, kirjandus, allikad, välislingid, välislink
fa: جستارهای وابسته, منابع, پانویس, یادداشت‌ها, پیوند به بیرون, برای مطالعه بیشتر
fr: voir aussi, notes, références, bibliographie, liens externes, lien externe, articles connexes, annexes, sources
he: ראו גם, לקריאה נוספת, קישורים חיצוניים, הערות שוליים, ביאורים
hi: इन्हें भी देखें, यह भी देखें, सन्दर्भ, संदर्भ, टिप्पणी, बाहरी कड़ियाँ, बाहरी कड़ियां
hu: kapcsolódó szócikkek, lásd még, jegyzetek, megjegyzések, források, fordítás, irodalom, további információk, külső hivatkozások
id: lihat pula, lihat juga, referensi, rujukan, catatan, catatan kaki, daftar pustaka, bacaan lanjutan, pranala luar
it: note, bibliografia, voci correlate, altri progetti, collegamenti esterni, fonti
ja: 関連項目, 脚注, 注釈, 出典, 参考文献, 外部リンク, 関連文献, 参考資料
ko: 같이 보기, 각주, 참고 문헌, 참고 자료, 외부 링크, 주해, 출처
nl: zie ook, externe link, externe links, bronnen, noten, referenties, literatuur, voetnoten
pl: zobacz też, przypisy, uwagi, bibliografia, linki zewnętrzne
pt: ver também, referências, notas, bibliografia, ligações externas, leitura adicional, fontes
ro: vezi și, note, referințe, bibliografie, lectură suplimentară, legături externe
ru: см. также, примечания, комментарии, литература, ссылки, источники, библиография
sr: види још, референце, напомене, извори, литература, спољашње везе, vidi još, reference, literatura, spoljašnje veze
sv: se även, referenser, källor, noter, fotnoter, externa länkar, vidare läsning, litteratur
th: ดูเพิ่ม, อ้างอิง, เชิงอรรถ, หมายเหตุ, บรรณานุกรม, แหล่งข้อมูลอื่น
tr: ayrıca bakınız, kaynakça, kaynaklar, notlar, dipnotlar, konuyla ilgili yayınlar, dış bağlantılar
uk: див. також, примітки, джерела, література, посилання
vi: xem thêm, tham khảo, chú thích, ghi chú, đọc thêm, thư mục, liên kết ngoài
