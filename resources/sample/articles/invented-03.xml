<?xml version="1.0" encoding="UTF-8"?>
<article article-type="research-article" xml:lang="en">
  <front>
    <article-meta>
      <article-id pub-id-type="publisher-id">invented-03</article-id>
      <title-group>
        <article-title>Early laparoscopic cholecystectomy for acute cholecystitis</article-title>
      </title-group>
      <abstract>
        <p>We compared early with delayed laparoscopic cholecystectomy in adults with acute cholecystitis. Early surgery shortened the hospital stay and prevented pancreatitis, with no increase in postoperative hemorrhage.</p>
      </abstract>
    </article-meta>
  </front>
  <body>
    <sec>
      <title>Background</title>
      <p>Cholelithiasis is usually silent, but an impacted stone causes cholecystitis [<xref ref-type="bibr" rid="ref1">1</xref>]. Stones that pass into the bile duct may provoke cholangitis or pancreatitis. Laparoscopic cholecystectomy is the standard treatment. Some surgeons prefer to wait until the inflammation has settled, because edema obscures the anatomy [<xref ref-type="bibr" rid="ref2">2</xref>]. Waiting, however, exposes the patient to further attacks.</p>
    </sec>
    <sec>
      <title>Methods</title>
      <p>Adults with fever, leukocytosis and cholecystitis on ultrasonography were randomized to surgery within three days or after six weeks. We excluded patients with peritonitis, cirrhosis or thrombocytopenia. All received intravenous antibiotics and subcutaneous heparin. Cholangiography was performed when the bilirubin was raised. The operation was done under general anesthesia through four ports. Postoperative pain, analgesia and complications were recorded for ninety days. Every gallbladder was sent for histology. Amylase and bilirubin were measured on the morning after surgery.</p>
    </sec>
    <sec>
      <title>Results</title>
      <p>Of 226 patients, 112 had early cholecystectomy. Conversion to laparotomy was needed in seven early and nine delayed operations. While waiting, eleven patients were readmitted with cholecystitis and five with pancreatitis. Postoperative hemorrhage occurred twice in each group. One patient developed pneumonia and another had deep venous thrombosis. The total stay was four days shorter after early surgery (p &lt; 0.001). Histology showed an unsuspected adenocarcinoma in one gallbladder, and fibrosis in most of those removed late.</p>
    </sec>
    <sec>
      <title>Discussion</title>
      <p>Early cholecystectomy was as safe as delayed surgery and avoided recurrent illness. Fibrosis made the late operations no easier than the early ones. The trial was too small to compare injuries of the bile duct, which are rare [<xref ref-type="bibr" rid="ref3">3</xref>]. All operations were done by surgeons with long experience of laparoscopy. Patients with cardiomyopathy or severe hypotension may be better served by drainage and antibiotics. For the others, we see no reason to wait.</p>
    </sec>
  </body>
  <back>
    <ref-list>
      <ref id="ref1"><mixed-citation>Invented reference 1.</mixed-citation></ref>
      <ref id="ref2"><mixed-citation>Invented reference 2.</mixed-citation></ref>
      <ref id="ref3"><mixed-citation>Invented reference 3.</mixed-citation></ref>
    </ref-list>
  </back>
</article>
